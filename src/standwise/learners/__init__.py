"""Estimators that fit, and the plain-array predictors that they leave."""
