use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

/// The system's time, which a test can move forward. Clones share one time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    ahead: watch::Sender<SignedDuration>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + *self.ahead.borrow()
    }

    pub fn advance(&self, by: SignedDuration) {
        self.ahead.send_modify(|ahead| *ahead += by);
    }

    pub async fn sleep_until(&self, at: Timestamp) {
        let mut advanced = self.ahead.subscribe();
        while let Ok(remaining) = std::time::Duration::try_from(at.duration_since(self.now())) {
            if tokio::time::timeout(remaining, advanced.changed())
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn advancing_the_clock_wakes_a_sleeper() {
        let clock = Clock::default();
        let tomorrow = clock.now() + SignedDuration::from_hours(24);
        tokio::join!(clock.sleep_until(tomorrow), async {
            clock.advance(SignedDuration::from_hours(25));
        });
        assert!(clock.now() > tomorrow);
    }
}
