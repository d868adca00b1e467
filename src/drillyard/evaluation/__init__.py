"""Playing exported models, to score them or to record them. Nothing here needs torch."""

from drillyard.evaluation.recording import record_demo
from drillyard.evaluation.scores import Evaluation, Score, evaluate

__all__ = ["Evaluation", "Score", "evaluate", "record_demo"]
