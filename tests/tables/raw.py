def raw_columns(table):
    with table.load(table.names) as columns:
        return {name: cells.raw() for name, cells in columns.items()}
