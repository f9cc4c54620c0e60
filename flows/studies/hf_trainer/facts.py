"""What a Trainer knows of its run: the config that decides it, and its costs."""

import re
from collections.abc import Sequence, Sized
from statistics import median
from typing import Any

from ....models.rows import Rows

# A control may differ in these: they decide no weight, or are stated in another way.
NOT_DECIDING = re.compile(
    r"^(log|logging|save|eval|hub|push|report|trackio|ddp|do|include|restore|resume|skip|disable|enable)_"
    r"|^(per_device|gradient_accumulation|gradient_checkpointing|activation_checkpointing|torch_empty)"
    r"|^dataloader_(?!drop_last)|eval|best_model|^(greater_is_better|prediction_loss_only|project|debug)$"
    r"|^(transformers_version|architectures|use_cache|dtype)$"  # saving or training rewrites these
)


def config_of(trainer: Any) -> dict[str, Any]:
    args, model = trainer.args, trainer.model
    config = _deciding(args.to_dict()) | {"batch_size": trainer.get_total_train_batch_size(args)}
    if isinstance(trainer.train_dataset, Sized):
        config["train_examples"] = len(trainer.train_dataset)
    of_model = model.config.to_dict() if hasattr(getattr(model, "config", None), "to_dict") else {}
    return config | {"model": _deciding(of_model) | {"dtype": str(next(model.parameters()).dtype)}}


def _deciding(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not NOT_DECIDING.search(key)}


def costs_of(trainer: Any, step_seconds: Sequence[float]) -> dict[str, float]:
    from transformers.trainer_pt_utils import get_model_param_count

    model, state = trainer.model, trainer.state
    costs: dict[str, float] = {"parameters": get_model_param_count(model)}
    if state.total_flos:
        # The Trainer counts six FLOPs a token for each weight outside an embedding, and so for table rows.
        counted = model.num_parameters(exclude_embeddings=True) if hasattr(model, "num_parameters") else 0
        rows = sum(each.weight.numel() for each in model.modules() if isinstance(each, Rows))
        costs["flops"] = state.total_flos * (1 - rows / counted if counted else 1)
    if step_seconds:
        costs["seconds"] = median(step_seconds) * state.global_step
    return {key: value for key, value in costs.items() if value > 0}
