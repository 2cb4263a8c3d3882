"""What a model predicts. A new kind of target is a subclass of `Task`, listed in `_kinds`."""
