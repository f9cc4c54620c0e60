-- One row per run with a control, probe step and bin of r, and one with bin 'all'.
-- `val_delta` is below zero where the memory helps; `net_gap` is the gap less the control's.
create view versus_control as
with controlled as (select run, control as other from stored_runs)

select * rename (other as control)
from paired_differences(controlled)
order by run, step, r_min
