-- One row per run, probe step and exact r, where train r meets val r - 1.
create view aligned_gap_by_frequency as
with sums as (from as_sums(aligned_losses))

from exact_gaps(sums)
order by run, step, r
