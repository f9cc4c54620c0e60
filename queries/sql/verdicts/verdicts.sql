-- One row per run, rival and moment: its design's val loss less the rival's, over seeds and documents.
-- Where there is no verdict, `obstacle` says why. Costs are means over the seeds.
create view verdicts as
with scored as materialized (
    select moment_pairs.*, coalesce(copied, false) as copied
    from moment_pairs
    left join related_matches using (sample, idx)
),

seeded as (
    select contest as run, run as other, is_best as step, 'val' as split, copied as grp, unit, loss, other_loss
    from scored
),

compared as materialized (
    select run as contest, step as is_best, * exclude (run, step)
    from pooled_differences(seeded, true)
    where statistic = 'val'
),

-- A document can be nearly half copied from train and still be clean. A gain must hold without those passages.
uncopied as (select contest, is_best, mean as uncopied_delta, high as uncopied_high from compared where not grp),

moments as (
    select
        contest, is_best, nats(sum(ticks(loss)), count(*)) as val_loss,
        quantile_disc(step, 0.5) as step, quantile_disc(other_step, 0.5) as rival_step,
        bool_and(scored.step = other_step) as is_level
    from scored
    group by contest, is_best
),

terms as (
    select
        contest, any_value(rival) as kind, any_value(confounds) as confounds,
        coalesce(min(contests.leaks) filter (contests.leaks != 'left out'), 'left out') as leaks,
        avg(ours.parameters)::bigint as parameters, avg(theirs.parameters)::bigint as rival_parameters,
        avg(ours.active_parameters)::bigint as active_parameters,
        avg(theirs.active_parameters)::bigint as rival_active_parameters,
        avg(ours.flops order by ours.run) as flops, avg(theirs.flops order by ours.run) as rival_flops,
        avg(ours.seconds order by ours.run) as seconds, avg(theirs.seconds order by ours.run) as rival_seconds
    from contests
    join designs as ours using (run)
    join designs as theirs on theirs.run = other
    where contests.is_counted
    group by contest
),

judged as (
    select
        *,
        case kind
            when 'params' then rival_parameters / parameters
            when 'flops' then rival_flops / flops
            when 'time' then rival_seconds / seconds
        end as budget_share,
        case
            when len(confounds) > 0 then 'the two also differ in ' || array_to_string(confounds, ', ')
            when leaks != 'left out' then 'that val text is not known to be clean'
            when low is null then format('too few clean val documents stand behind it ({:,})', docs_val)
            when kind not in ('flops', 'time') and not bool_or(is_level and not is_best) over (partition by contest)
                then 'the two were never probed at the same step'
            when high < 0 and budget_share < 0.8
                then format('the rival had only {:.0f}% of its budget', 100 * budget_share)
        end as obstacle
    from compared
    join moments using (contest, is_best)
    join terms using (contest)
    left join uncopied using (contest, is_best)
    where is_total
)

select
    run, rival, if(is_best, 'best', 'last') as moment, seeds, mean as delta, low as delta_low, high as delta_high,
    if(
        obstacle is null,
        design_verdict(seeds, low, if(uncopied_high < 0, high, null), 'hurts', 'helps', judged.leaks),
        'no verdict'
    ) as verdict,
    seeds_needed, obstacle, other as rival_run, step, rival_step, val_loss, seed_sd, n_val, docs_val, interval_status,
    uncopied_delta, uncopied_high, parameters, active_parameters, flops, seconds,
    rival_parameters, rival_active_parameters, rival_flops, rival_seconds, judged.leaks
from contests
join judged using (contest)
where in_view
order by run, is_best, list_position(['control', 'counts', 'params', 'flops', 'time'], rival)
