-- One row per run, rival and moment: its design's val loss less the rival's, over seeds and documents.
-- Where there is no verdict, `obstacle` says why. Costs are means over the seeds.
create view verdicts as
with summed as materialized (from moment_units),

-- `over_seeds` keeps apart whatever stands in its columns `run`, `step` and `grp`.
units as (
    select contest as run, summed.run as seed, is_best as step, is_total as grp, 'val' as split, unit, total, n
    from summed
),

compared as materialized (
    select run as contest, step as is_best, grp as is_total, * exclude (run, step, grp)
    from over_seeds(units)
    where statistic = 'val'
),

uncopied as (select contest, is_best, mean as uncopied_delta, high as uncopied_high from compared where not is_total),

moments as (
    select
        contest, is_best, quantile_disc(step, 0.5) as step, quantile_disc(other_step, 0.5) as rival_step,
        any_value(is_level) as is_level, any_value(first_end) as first_end, any_value(last_end) as last_end
    from summed
    join (
        select contest, bool_and(step = other_step) as is_level, min(step) as first_end, max(step) as last_end
        from summed where not is_best group by contest
    ) using (contest)
    group by contest, is_best
),

terms as (
    select
        contest, any_value(rival) as kind, any_value(confounds) as confounds, max(ours.failed_seeds) as failed_seeds,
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
            else 1
        end as budget_share,
        case
            when len(confounds) > 0 then 'the two also differ in ' || array_to_string(confounds, ', ')
            when leaks != 'left out' then 'that val text is not known to be clean'
            when low is null then format('too few clean val documents stand behind it ({:,})', docs_val)
            when not is_level and kind not in ('flops', 'time') then 'the two were never probed at the same step'
            when first_end < 0.8 * last_end then format('its seeds end at steps from {:,} to {:,}', first_end, last_end)
            when budget_share is null then 'the costs that would show an equal budget are not stated'
            when (high < 0 and budget_share < 0.8) or (low > 0 and budget_share > 1.25)
                then format('the rival had {:.0f}% of the run''s budget', 100 * budget_share)
            when high < 0 and failed_seeds > 0 then format('{} of its seeds failed', failed_seeds)
        end as obstacle,
        -- A document can be nearly half copied from train and still be clean.
        coalesce(high < 0, false) and not coalesce(uncopied_high < 0, false) as rests_on_copies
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
        design_verdict(seeds, low, if(rests_on_copies, null, high), 'hurts', 'helps', judged.leaks),
        'no verdict'
    ) as verdict,
    seeds_needed, obstacle, other as rival_run, step, rival_step, seed_sd, n_val, docs_val, interval_status,
    uncopied_delta, rests_on_copies, parameters, active_parameters, flops, seconds,
    rival_parameters, rival_active_parameters, rival_flops, rival_seconds, judged.leaks
from contests
join judged using (contest)
where in_view
order by run, is_best, list_position(['control', 'counts', 'params', 'flops', 'time'], rival)
