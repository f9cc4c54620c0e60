-- One row per run, probe step and bin of r, where train r meets val r - 1.
create view aligned_gap_by_bin as
from binned_gaps(aligned_sums)
order by run, step, r_min
