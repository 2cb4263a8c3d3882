def raw_columns(table):
    with table.parse(table.names) as parsed:
        return {name: parsed[name].raw() for name in parsed.columns}
