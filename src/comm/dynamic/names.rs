//! Service names, which all jobs of one user on the node see for as long as their publisher runs MPI.

use crate::error::{Error, Result};
use crate::p2p::ContextId;
use crate::platform::notice::Notice;
use crate::sync::Lock;
use crate::{ensure, error};

struct Published {
    service: String,
    port: String,
    _notice: Notice,
}

/// The names that this process has published.
#[derive(Default)]
pub struct Names(Lock<Vec<Published>>);

/// A hash, since titles are short and names need not be.
fn title(service: &str) -> String {
    format!("tercet-service-{:016x}", ContextId::of(service).0)
}

impl Names {
    pub fn publish(&self, job: u64, service: &str, port: &str) -> Result<()> {
        let mut published = self.0.lock();
        ensure!(published.iter().all(|name| name.service != service), Service, "\"{service}\" is already published");
        let notice = Notice::post(&title(service), format!("{job}\0{service}\0{port}").as_bytes());
        let notice = notice.map_err(|cause| Error::from_os("publish a name", &cause))?;
        published.push(Published { service: service.into(), port: port.into(), _notice: notice });
        Ok(())
    }

    pub fn unpublish(&self, service: &str, port: &str) -> Result<()> {
        let mut published = self.0.lock();
        let found = published.iter().position(|name| name.service == service && name.port == port);
        let missing = || error!(Service, "this process has not published \"{service}\" for port \"{port}\"");
        published.swap_remove(found.ok_or_else(missing)?);
        Ok(())
    }

    /// The port that `job` itself published for `service`, or else the one published last.
    pub fn look_up(job: u64, service: &str) -> Result<String> {
        let notices = Notice::read_all(&title(service)).map_err(|cause| Error::from_os("look for names", &cause))?;
        let entries = notices.iter().filter_map(|text| {
            let (publisher, rest) = str::from_utf8(text).ok()?.split_once('\0')?;
            Some((publisher.parse::<u64>().ok()?, rest.strip_prefix(service)?.strip_prefix('\0')?))
        });
        let best = entries.min_by_key(|&(publisher, _)| publisher != job);
        best.map(|(_, port)| port.into()).ok_or_else(|| error!(Name, "nobody has published \"{service}\""))
    }
}
