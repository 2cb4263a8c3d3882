"""Finding copies, repeated entities and an order in time among the rows."""
