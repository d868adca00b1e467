"""Models in the form that Unity loads."""

from drillyard.export.contract import Proposal, export_model, verify_model

__all__ = ["Proposal", "export_model", "verify_model"]
