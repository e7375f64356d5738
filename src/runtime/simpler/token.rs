//! The token by which the device reports on a block: the core in the top 24 bits, the task's ring in
//! the next 8, and the task's number in the rest.

use crate::context::commands::Token;
use crate::workload::TaskId;

pub(super) fn pack(core: u32, task: TaskId) -> Token {
    Token(u64::from(core) << 40 | (task.ring() as u64) << 32 | u64::from(task.local()))
}

pub(super) fn unpack(Token(bits): Token) -> (u32, TaskId) {
    ((bits >> 40) as u32, TaskId::new(usize::from((bits >> 32) as u8), bits as u32))
}
