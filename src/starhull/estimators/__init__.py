"""The scikit-learn estimators, and saving them to a model file."""

from starhull.estimators._export import save
from starhull.estimators._linear import LinearClassifier, LinearRegressor
from starhull.estimators._neural import NeuralClassifier, NeuralRegressor
from starhull.estimators._online import OnlineClassifier, OnlineRegressor
from starhull.estimators._search import StarSearchCV
from starhull.estimators._star import StarClassifier, StarRegressor
from starhull.estimators._star_glm import StarGLMClassifier

__all__ = [
    "LinearClassifier",
    "LinearRegressor",
    "NeuralClassifier",
    "NeuralRegressor",
    "OnlineClassifier",
    "OnlineRegressor",
    "StarClassifier",
    "StarGLMClassifier",
    "StarRegressor",
    "StarSearchCV",
    "save",
]
