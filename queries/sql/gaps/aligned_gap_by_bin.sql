-- One row per run, probe step and bin of r, where train r meets val r - 1.
create view aligned_gap_by_bin as
with sums as (from as_sums(aligned_losses))

from binned_gaps(sums)
order by run, step, r_min
