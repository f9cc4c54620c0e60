-- `clean`, less the passages that clean documents copy from train. A gain must hold on these too.
create macro uncopied(targets, matches) as table
from clean(targets, matches)
anti join (from query_table(matches) where copied) using (sample, idx)
