-- One row per variant, which is the finished runs that differ only in their seed, at their last probe.
-- These spreads are over training seeds. They are no document intervals.
create view outcomes_over_seeds as
with distinct_runs as (
    select arg_min(run, (control is null, run)) as run from stored_runs where state = 'finished' group by id
)

select
    coalesce(variant, run) as variant, min(run) as first_run, count(*) as seeds,
    avg(val_loss) as val_loss, stddev_samp(val_loss) as val_loss_sd,
    avg(gap) as gap, stddev_samp(gap) as gap_sd,
    avg(val_delta) as val_delta, stddev_samp(val_delta) as val_delta_sd
from outcomes
join distinct_runs using (run)
where is_last
group by coalesce(variant, run)
order by first_run
