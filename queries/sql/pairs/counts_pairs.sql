-- One row per run with a control and a count baseline, probe step and val target that all three scored.
create view counts_pairs as
from mixed_with_counts(control_pairs, stored_baselines, stored_targets, stored_matches)
