-- One row per counted seed of a contest, moment, and clean val target that the run and its rival both scored.
-- At `last`, each side is at its last probe. At `best`, each half of the documents is scored at the probe that is
-- best on the other half. `step` and `other_step` are those probes.
create view moment_pairs as
with probed as materialized (select distinct run, step from related_scores where split = 'val'),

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

-- A side is a run's losses up to some step, or those of its control mixed with its counts.
sides as materialized (
    select *, row_number() over (order by run, is_mixed, last_step) as side
    from (
        select run, false as is_mixed, our_end as last_step from ends
        union
        select if(is_mixed, run, other), is_mixed, their_end from ends
    )
),

to_mix as (select distinct run, other from ends where is_mixed),

val_scores as (from related_scores where split = 'val'),

with_controls as (from paired_losses(to_mix, val_scores, related_targets, related_matches)),

halved as materialized (
    select sample, idx, unit, half from halves(related_targets) join related_targets using (unit)
),

curves as materialized (
    select side, step, sample, idx, half, loss
    from (
        select run, false as is_mixed, step, sample, idx, loss from val_scores
        union all
        select run, true, step, sample, idx, other_loss
        from mixed_with_counts(with_controls, related_baselines, related_targets, related_matches)
    )
    join sides using (run, is_mixed)
    join halved using (sample, idx)
    where step <= last_step
),

means as (
    select side, half, step, nats(sum(ticks(loss)), count(*)) as loss
    from clean(curves, related_matches)
    group by side, half, step
),

chosen as materialized (
    select side, false as is_best, unnest([0, 1]) as half, last_step as step from sides
    union all
    select side, true, 1 - half, arg_min(step, (loss, step)) from means group by side, half
),

at_moments as materialized (
    select side as run, is_best as step, 'val' as split, sample, idx, loss
    from curves
    join chosen using (side, half, step)
),

meetings as materialized (
    select contest, ends.run as seed, ours.side as run, theirs.side as other
    from ends
    join sides as ours on (ours.run, ours.is_mixed, ours.last_step) = (ends.run, false, our_end)
    join sides as theirs
        on (theirs.run, theirs.is_mixed, theirs.last_step) = (if(ends.is_mixed, ends.run, other), ends.is_mixed, their_end)
),

met as (select distinct run, other from meetings)

select
    contest, seed as run, scored.step as is_best, sample, idx, unit, loss, other_loss,
    ours.step as step, theirs.step as other_step
from paired_losses(met, at_moments, related_targets, related_matches) as scored
join meetings using (run, other)
join clean(halved, related_matches) as kept using (sample, idx)
join chosen as ours on (ours.side, ours.is_best, ours.half) = (scored.run, scored.step, kept.half)
join chosen as theirs on (theirs.side, theirs.is_best, theirs.half) = (scored.other, scored.step, kept.half)
