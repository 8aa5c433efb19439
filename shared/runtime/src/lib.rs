//! What the functions share: cluster client, queues and the Lambda host.
