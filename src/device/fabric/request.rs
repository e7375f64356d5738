//! Who has asked the fabric for something, and what the fabric tells them.

use std::collections::VecDeque;

use crate::engine::slab::ids;

ids! {
    /// Something that a kernel body has asked of the fabric.
    pub(in crate::device) struct RequestId;
    /// A collective that a runtime has posted.
    pub(in crate::device) struct PostId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::device) enum Requester {
    Kernel(RequestId),
    Runtime(PostId),
}

/// How far a request has got. A collective reports only that it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::device) enum Notice {
    /// The fabric has taken the request, so its issuer can go on.
    Accepted,
    /// The request's source has been read.
    Sent,
    /// The request's data has reached its destination.
    Landed,
    Complete,
    /// The time of a reminder has come.
    Due,
}

pub(super) type Notices = VecDeque<(Notice, Requester)>;
