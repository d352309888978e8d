"""Every kind of object that a file can hold, by its name there."""

from . import explainers, results

KINDS = explainers.KINDS | results.KINDS
