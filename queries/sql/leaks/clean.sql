-- Those `targets`, a table with `sample` and `idx`, that figures are made of.
create macro clean(targets, matches) as table
from query_table(targets)
anti join left_out(matches) using (sample, idx)
