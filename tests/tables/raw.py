def raw_columns(table):
    with table.parse(table.names) as parsed:
        columns = parsed.columns
        return {name: cells.raw() for name, cells in columns.items()}
