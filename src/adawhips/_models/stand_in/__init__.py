"""A stand-in: boosted trees on the raw columns that imitate a model whose own cannot be read.

It only proposes terms. Every label, and so every figure, comes from the model's own `predict`.
`reading` describes the model and its columns, and `boosting` fits the trees.
"""
