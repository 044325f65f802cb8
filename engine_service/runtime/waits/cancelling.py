"""Cancels a run and its descendants, inside a transaction.

A run that has nothing to undo is *closed*: its wait row is deleted, and no engine has to walk it.
Any other is *asked* to cancel itself, because only its walk can settle its effects and undo them.
"""

from engine_service.store import Store


async def cancel(
    store: Store, run_id: str, *, skip_undo: bool = False, keeps_undos: bool = False
) -> bool:
    """False if it had ended already. `keeps_undos` is for the child of a run that is to hold."""
    if skip_undo or not await may_owe_undos(store, run_id):
        return await close(store, run_id, skip_undo=skip_undo)
    # A run with one strand may be driving its child, and hears nothing until that has stopped.
    asked: str | None = run_id
    while asked:
        asked = await store.waits.request_cancel(asked, keeps_undos=keeps_undos)
    return True


async def may_owe_undos(store: Store, run_id: str) -> bool:
    """Of an unfinished run or its descendants. It locks their rows, so the answer stays true."""
    if (row := await store.waits.lock(run_id)) is None:
        return False
    if row.owes_undos or not row.may_have_children:
        return row.owes_undos
    unfinished, has_undos_to_hand_over = await store.runs.children(run_id)
    return has_undos_to_hand_over or any([await may_owe_undos(store, id) for id in unfinished])


async def close(
    store: Store, run_id: str, *, skip_undo: bool = False, only_if_out_of_attempts: bool = False
) -> bool:
    """False if it had ended already."""
    owes_undos = only_if_out_of_attempts and await may_owe_undos(store, run_id)
    closed = await store.waits.close(
        run_id, only_if_out_of_attempts=only_if_out_of_attempts, owes_undos=owes_undos
    )
    if closed is None:
        return False
    # In later statements, which see an approval or a child that the run was just committing.
    if closed.may_have_approvals:
        await store.approvals.withdraw_all_of(run_id)
    if closed.may_have_commands:
        await store.commands.cancel(run_id)
    if only_if_out_of_attempts:
        # The installation's fault undoes nothing: a child with undos goes on, and all below it.
        unfinished, _ = await store.runs.children(run_id)
        for id in unfinished:
            if not await may_owe_undos(store, id):
                await close(store, id)
    else:
        for id in await store.runs.unfinished_below(run_id):
            await cancel(store, id, skip_undo=skip_undo)
    return True
