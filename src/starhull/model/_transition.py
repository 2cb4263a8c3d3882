"""Temporary: the old private names, until their callers have switched."""
from dataclasses import replace
from types import SimpleNamespace


def install():
    from starhull.model._diagnostics import RowSample
    from starhull.model._document import EstimatorDocument, Labels
    from starhull.model._evaluation import Evaluation
    from starhull.model._inputs import has_dates
    from starhull.model._predictor import Predictor
    from starhull.model._summary import Summary
    from starhull.model._table_model import TableModel
    from starhull.tables import Schema, open_table

    def forward(kind, **names):
        for old, path in names.items():
            setattr(kind, old, property(lambda self, path=path: eval("self." + path)))

    forward(Schema, _reader="reader", _exposure="exposure", _features="features_of", _encode_whole="encode_whole")
    forward(Summary, _structure="structure", _leaks="leaks", _second_loss="second_loss", _given_trees="given_trees", _costs="options.costs")
    forward(Evaluation, _diagnostics="diagnostics")
    forward(RowSample, _rows="rows")
    forward(TableModel, _attachments="document", _diagnostics="diagnostics", _inputs="inputs", _from_features="document.from_features", _predict_members="document.predict_members", _mixture="document.mixture", _with_inputs="with_inputs")
    TableModel._whole = property(lambda self: SimpleNamespace(_part=self.document.from_columns))
    forward(Predictor, _part="document.root", _text_columns="document.text_columns", _outputs="outputs", _raw_outputs="raw_outputs")
    init = Predictor.__init__

    def new_init(self, part, method=None, n=None, classes=None, names=None, text=()):
        if method is not None:
            part = EstimatorDocument(root=part, method=method, n_features=n, labels=Labels.of(classes), feature_names=names, text_columns=list(text))
        init(self, part)

    def change(self, **changes):
        self.document = replace(self.document, **changes)

    def explainer(self, background, options):
        from starhull.model.explain._table import TableExplainer

        return TableExplainer(self.document, background and open_table(background, **options))

    Predictor.__init__, TableModel._explainer = new_init, explainer
    Predictor._note_dates = lambda self, table: change(self, takes_dates=has_dates(table))
    Predictor._absent = property(None, lambda self, absent: change(self, absent=absent))


install()
