"""Importing this module registers `XLMRobertaForQE` with the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from qe_models.neural.modeling_qe import XLMRobertaForQE, XLMRobertaQEConfig

__all__ = ["XLMRobertaForQE", "XLMRobertaQEConfig"]

AutoConfig.register(XLMRobertaQEConfig.model_type, XLMRobertaQEConfig)
AutoModel.register(XLMRobertaQEConfig, XLMRobertaForQE)
AutoModelForSequenceClassification.register(XLMRobertaQEConfig, XLMRobertaForQE)
# Saved models then carry their source file, for `trust_remote_code`.
XLMRobertaQEConfig.register_for_auto_class()
XLMRobertaForQE.register_for_auto_class("AutoModel")
