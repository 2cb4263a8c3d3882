"""The claims of the sources, as seeded experiments. `starhull reproduce` is their interface."""
