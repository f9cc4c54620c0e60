-- One row per design and its control's design: finished runs that differ only in their seed, at their last probe.
-- These spreads are over training seeds. They are no document intervals.
create view outcomes_over_seeds as
with comparisons as (
    select run, id, stored_controls.control, control_variant, confounds
    from stored_runs
    left join stored_controls using (run)
    where state = 'finished'
    qualify stored_controls.control is not null or count(stored_controls.control) over (partition by id) = 0
),

-- A run may have several names. Each comparison counts once, against the control that is most like it.
distinct_comparisons as (
    select run, control, control_variant
    from comparisons
    qualify row_number() over (partition by id, control_variant order by len(confounds), run) = 1
)

select
    coalesce(variant, run) as variant, min(run) as first_run, count(*) as seeds,
    avg(val_loss) as val_loss, stddev_samp(val_loss) as val_loss_sd,
    avg(gap) as gap, stddev_samp(gap) as gap_sd,
    avg(val_delta) as val_delta, stddev_samp(val_delta) as val_delta_sd,
    arg_min(control, run) as first_control, bool_or(old_probe) as old_probe,
    avg(val_bits_per_byte) as val_bits_per_byte
from outcomes
join distinct_comparisons using (run)
where is_last
group by coalesce(variant, run), control is null, control_variant
order by first_run
