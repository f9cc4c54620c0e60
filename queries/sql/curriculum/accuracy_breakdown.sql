-- One row per run, criterion and `level` of a `factor` of the test trials: delay, lengths, operation or carries.
create view accuracy_breakdown as
with levels as (
    select
        run, stage, criterion, correct,
        unnest(['delay', 'lengths', 'operation', 'carries']) as factor,
        unnest([delay::text, left_digits || ' and ' || right_digits, operation, carries::text]) as level
    from trials
    where split = 'test' and not wiped
)

select
    run, stage, criterion, factor, level, count(*) as n_trials, avg(correct::int) as accuracy,
    wilson(count_if(correct), count(*), -1) as accuracy_low, wilson(count_if(correct), count(*), 1) as accuracy_high
from levels
where level is not null
group by run, stage, criterion, factor, level
order by run, stage, criterion, factor, try_cast(level as int), level
