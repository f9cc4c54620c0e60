-- One row per counted seed of a contest, moment and unit of clean val text: the run's summed losses less its rival's,
-- on all of the unit's targets where `is_total`, or else on those that are not copied from train.
-- At the last moment, each side is at its last probe. At the best, each half of the documents is scored at the probe
-- that is best on the other half. `step` and `other_step` are those probes.
create view moment_units as
with val_scores as (from related_scores where split = 'val'),

probed as materialized (select distinct run, step from val_scores),

-- A rival of equal time or FLOPs has more steps. Any other meets the run at the last step that both probed.
ends as materialized (
    select
        contest, contests.run, other, rival = 'counts' as is_mixed,
        max(ours.step) filter (ours.step = theirs.step and rival not in ('flops', 'time')) as shared_end,
        coalesce(shared_end, max(ours.step)) as our_end, coalesce(shared_end, max(theirs.step)) as their_end
    from contests
    join probed as ours using (run)
    join probed as theirs on theirs.run = other
    where is_counted
    group by contest, contests.run, other, rival
),

-- A curve is a run's own losses, or those of its control mixed with its counts. A point is one probe of it.
sides as materialized (
    select contest, run as seed, true as is_ours, run, false as is_mixed, our_end as last_step from ends
    union all
    select contest, run, false, if(is_mixed, run, other), is_mixed, their_end from ends
),

points as materialized (
    select *, row_number() over (order by run, is_mixed, step) as point
    from (select distinct run, is_mixed, step from sides join probed using (run) where step <= last_step)
),

to_mix as (select distinct run, other from ends where is_mixed),

with_controls as (from paired_losses(to_mix, val_scores, related_targets, related_matches)),

point_losses as materialized (
    select point, sample, idx, loss
    from (
        select run, false as is_mixed, step, sample, idx, loss from val_scores
        union all
        select run, true, step, sample, idx, other_loss
        from mixed_with_counts(with_controls, related_baselines, related_targets, related_matches)
    )
    join points using (run, is_mixed, step)
),

unit_halves as materialized (from halves(related_targets)),

kept as materialized (
    select sample, idx, unit, half, coalesce(copied, false) as copied
    from clean(related_targets, related_matches)
    join unit_halves using (unit)
    left join related_matches using (sample, idx)
),

means as (
    select point, half, nats(sum(ticks(loss)), count(*)) as loss
    from point_losses
    join kept using (sample, idx)
    group by point, half
),

chosen as materialized (
    select contest, seed, is_ours, false as is_best, unnest([0, 1]) as half, point, step
    from sides
    join points using (run, is_mixed)
    where step = last_step
    union all
    select contest, seed, is_ours, true, 1 - half, arg_min(point, (loss, -step)), arg_min(step, (loss, -step))
    from sides
    join points using (run, is_mixed)
    join means using (point)
    where step <= last_step
    group by contest, seed, is_ours, half
),

meetings as materialized (
    select contest, seed, is_best, half, ours.point, theirs.point as other_point, ours.step, theirs.step as other_step
    from (from chosen where is_ours) as ours
    join (from chosen where not is_ours) as theirs using (contest, seed, is_best, half)
),

-- Two points are paired as two runs of one step would be, and only once, however many moments meet at them.
met as (select distinct point as run, other_point as other from meetings),

as_runs as (select point as run, 0 as step, 'val' as split, sample, idx, loss from point_losses),

paired as (
    select run, other, step, split, copied as grp, unit, loss, other_loss
    from paired_losses(met, as_runs, related_targets, related_matches)
    join kept using (sample, idx)
)

select contest, seed as run, is_best, summed.grp.is_total, unit, total, n, meetings.step, other_step
from paired_units(paired, true) as summed
join unit_halves using (unit)
join meetings on (point, other_point, meetings.half) = (summed.run.run, summed.run.other, unit_halves.half)
where summed.grp.is_total or not summed.grp.level
