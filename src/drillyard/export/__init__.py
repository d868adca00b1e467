"""Models in the form that Unity loads."""

from drillyard.export.contract import Proposal, export_model, verify_model
from drillyard.export.module import export_module
from drillyard.export.sb3 import export_sb3

__all__ = ["Proposal", "export_model", "export_module", "export_sb3", "verify_model"]
