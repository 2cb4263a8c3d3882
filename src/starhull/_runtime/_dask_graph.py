"""The Dask graph of one pass: a task for each partition, and a tree that joins their results."""

from collections import Counter
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask.array
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

_FAN_IN = 8  # Results that one task joins.


def map_and_join(job: Any, arrays: list[Any], parts: slice) -> Any:
    """`job.join` of `job.visit(first_row, *blocks)`, over these partitions of aligned arrays."""
    name, starts = f"starhull-{uuid4().hex}", accumulate(arrays[0].chunks[0][:-1], initial=0)
    # One node holds the job, so that its coefficients travel once to each worker.
    shared = DataNode(f"job-{name}", job)
    visits = []
    for part, start in enumerate(starts):
        blocks = (TaskRef((array.name, part, *[0] * (array.ndim - 1))) for array in arrays)
        visits.append(Task((name, 0, part), type(job).visit, shared.ref(), start, *blocks))
    sources = HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays))
    graph = dict(dask.array.optimize(sources, [array.__dask_keys__() for array in arrays]))
    level = _fuse_sources(visits, graph)[parts]
    graph.update({task.key: task for task in (shared, *level)})
    while len(level) > 1:
        groups = [level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN)]
        level = [
            Task((name, len(level), index), type(job).join, shared.ref(), *(t.ref() for t in group))
            for index, group in enumerate(groups)
        ]
        graph.update({task.key: task for task in level})
    return Delayed(level[0].key, HighLevelGraph.from_collections(name, graph), layer=name).compute()


def _fuse_sources(visits: list[Any], graph: dict[Any, Any]) -> list[Any]:
    """Give each visit the tasks that only it needs, and take those out of the graph.

    Otherwise X could be read on one worker and y on another, and a block would have to move.
    """
    if len(visits) == 1:  # Fusing would put the whole graph in one task, with no parallelism.
        return visits
    nodes = {key: node for key, node in graph.items() if isinstance(node, GraphNode)}
    readers = Counter(key for node in (*nodes.values(), *visits) for key in node.dependencies)
    fused = []
    for visit in visits:
        chain, inside = [visit], Counter[Any]()
        for node in chain:  # It grows as the loop runs.
            inside.update(node.dependencies)
            private = (k for k in node.dependencies if k in nodes and inside[k] == readers[k])
            chain.extend(map(graph.pop, private))
        fused.append(GraphNode.fuse(*chain, key=visit.key))
    return fused
