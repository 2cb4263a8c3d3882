from starhull.tables._table import ParsedTable as ParsedTable
