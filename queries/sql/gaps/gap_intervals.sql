-- One row per run, probe step and bin of r: `gap_by_bin` without the quantiles.
create view gap_intervals as
from binned_gaps(unit_sums)
order by run, step, r_min
