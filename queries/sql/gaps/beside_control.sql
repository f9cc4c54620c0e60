-- One row per run with a control, probe step and target that both scored. `other_loss` is the control's.
create view beside_control as
with controlled as (select run, control as other from stored_controls)

from paired_losses(controlled, controlled_scores, controlled_targets)
