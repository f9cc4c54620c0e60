-- One row per run with a control, probe step and bin of r, and one with bin 'all'.
-- `val_delta` is below zero where the memory helps; `net_gap` is the gap less the control's.
-- `confounds` lists whatever else sets the two apart. Unless it is empty, the difference is not the memory's.
create view versus_control as
with by_bin as (
    select run, other, step, split, bin_of(r) as grp, unit, loss, other_loss
    from control_pairs
    join clean(stored_frequencies, stored_matches) using (sample, idx)
)

select
    run, other as control, step, bin, r_min, r_max, paired.* exclude (run, other, step, grp, is_total),
    confounds, old_probe, leaks
from paired_differences(by_bin, true) as paired
join bins on bins.grp = if(is_total, -2, paired.grp)
join stored_controls using (run)
join stored_runs using (run)
order by run, step, r_min, bin
