-- One row per run, tick and `quantity`: how often a linear map reads a digit or a carry from the state.
-- `untrained_accuracy` is from the same network before training. `chance` is always giving the commonest value.
create view readouts as
select
    run, tick, phase, quantity, n_trials, n_right / n_trials as accuracy,
    wilson(n_right, n_trials, -1) as accuracy_low, wilson(n_right, n_trials, 1) as accuracy_high,
    n_right_untrained / n_trials as untrained_accuracy, n_commonest / n_trials as chance
from stored_readouts
order by run, tick, quantity
