-- One row per run with a verdict against its control: what all of its verdicts come to. The memory `helps` only if it
-- does at both moments, against the counts and against every rival that any of its seeds names. `unmet` lists the
-- rivals with no verdict yet, and `design_seeds` counts the finished seeds, whether or not they have a control.
create view conclusions as
with wanted as (
    select design, list_distinct(flatten(list(rivals)) || ['counts']) as rivals, count(distinct id) as design_seeds
    from designs
    group by design
),

summed_up as (
    select
        run, list(rival) filter (moment = 'last') as met,
        any_value(verdict) filter (rival = 'control' and moment = 'last') as against_control,
        any_value(seeds) filter (rival = 'control' and moment = 'last') as seeds,
        bool_or(verdict = 'hurts') filter (moment = 'last') as loses,
        bool_and(verdict = 'helps') filter (moment = 'last') as wins_at_last,
        count(*) filter (moment = 'best' and verdict = 'helps') = len(met) as wins_at_best
    from verdicts
    group by run
)

select
    run, seeds, design_seeds, list_sort([rival for rival in wanted.rivals if not list_contains(met, rival)]) as unmet,
    case
        when against_control != 'helps' then against_control
        when loses then 'loses to a rival'
        when not wins_at_last or len(unmet) > 0 then 'beats its control'
        when not wins_at_best then 'wins at the last probe'
        else 'helps'
    end as conclusion
from summed_up
join designs using (run)
join wanted using (design)
where against_control is not null
order by run
