-- One row per run with a control, probe step and bin of r, and one with bin 'all'.
-- `val_delta` is below zero where the memory helps; `net_gap` is the gap less the control's.
-- `confounds` lists whatever else sets the two apart. Unless it is empty, the difference is not the memory's.
create view versus_control as
select paired.* rename (other as control), confounds, old_probe
from paired_differences(beside_control, stored_frequencies) as paired
join stored_controls using (run)
join stored_runs using (run)
order by paired.run, step, r_min, bin
