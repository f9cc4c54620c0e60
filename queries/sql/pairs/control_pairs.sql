-- `beside_control`, with just the losses and what identifies each target.
create view control_pairs as
with controlled as (select run, control as other from stored_controls)

from paired_losses(controlled, controlled_scores, controlled_targets, controlled_matches)
