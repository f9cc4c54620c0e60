-- One row per run and criterion: the final model's whole-answer accuracy on the test trials.
-- `chance` is what always writing the commonest answer would score.
create view stages as
with answers as (
    select run, criterion, answer, count(*) as n
    from trials
    where split = 'test' and not wiped
    group by run, criterion, answer
),

guessing as (select run, criterion, max(n) / sum(n) as chance from answers group by run, criterion),

scored as (
    select
        run, stage, criterion, threshold, aim,
        count(*) filter (not wiped) as n_trials,
        count(*) filter (correct and not wiped) as n_right,
        avg(correct::int) filter (wiped) as wiped_accuracy
    from trials
    where split = 'test'
    group by run, stage, criterion, threshold, aim
)

select
    run, stage, criterion, threshold, aim, n_trials, n_right / n_trials as accuracy,
    wilson(n_right, n_trials, -1) as accuracy_low, wilson(n_right, n_trials, 1) as accuracy_high,
    accuracy >= threshold as passed, wiped_accuracy, chance
from scored
join guessing using (run, criterion)
order by run, stage, criterion
