-- One row per network and criterion, over the network's seeds. `run` is that of its lowest seed.
-- `accuracy`, `worst` and `best` are on the test trials. `dev_accuracy` is over all criteria: choose by it.
create view networks as
with on_dev as (
    -- The network that was tested is the one that did best on the development trials.
    select run, max(accuracy) as dev_accuracy
    from (select run, step, avg(accuracy) as accuracy from learning_curves group by run, step)
    group by run
),

seeds as (
    select
        coalesce(variant, id) as variant, run, seed, config::json ->> 'network' as network, parameters, seconds,
        dev_accuracy
    from stored_runs
    join on_dev using (run)
    qualify row_number() over (partition by id order by length(run), run) = 1  -- a run may have several names
)

select
    arg_min(run, seed) as run, variant, arg_min(network, seed) as network, count(*) as seeds,
    max(parameters) as parameters, avg(seconds) as seconds, avg(dev_accuracy) as dev_accuracy,
    stage, criterion, threshold, avg(accuracy) as accuracy, min(accuracy) as worst, max(accuracy) as best,
    bool_and(passed) as passed
from stages
join seeds using (run)
group by variant, stage, criterion, threshold
order by run, stage, criterion
