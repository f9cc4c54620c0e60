-- One row per bin of r: a run's gap at one step, beside its control's.
create macro headline(chosen, at_step) as table
with gaps as materialized (from gap_intervals where step = at_step),

control_gaps as (
    select bin, gap as control_gap
    from gaps
    where run = (select control from stored_runs where run = chosen)
)

select
    bin, n_train, n_val, docs_train, docs_val, train_loss, val_loss, gap, gap_low, gap_high, control_gap,
    nullif(concat_ws(
        '; ',
        if(old_probe, 'probed the old way', null),
        if(leaks in ('kept', 'unchecked'), 'leaks ' || leaks, null),
        nullif(interval_status, 'ok')
    ), '') as note
from gaps
left join control_gaps using (bin)
where run = chosen
order by r_min
