-- One row per run. `flops` and `seconds` are of its whole training, less its probes. What is unknown is NULL.
create view costs as
select run, parameters, active_parameters, flops, seconds
from stored_runs
order by run
