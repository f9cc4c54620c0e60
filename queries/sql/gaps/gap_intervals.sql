-- One row per run, probe step and bin of r: `gap_by_bin` without the quantiles, in half the time.
create view gap_intervals as
from binned_gaps(losses)
order by run, step, r_min
