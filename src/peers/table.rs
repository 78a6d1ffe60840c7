//! State for each peer that this process has dealt with. It grows without moving, so looking one up takes no lock.

use once_cell::race::OnceBox;

use crate::group::Peer;

const PAGE: usize = 1024;
pub(super) const MOST_STRANGERS: usize = PAGE * PAGE;

type Row<T> = Vec<OnceBox<T>>;

fn row<T>(length: usize) -> Row<T> {
    (0..length).map(|_| OnceBox::new()).collect()
}

pub struct PeerTable<T> {
    job: Row<T>,
    strangers: OnceBox<Row<Row<T>>>,
}

impl<T: Default> PeerTable<T> {
    pub fn new(job_size: u32) -> Self {
        Self { job: row(job_size as usize), strangers: OnceBox::new() }
    }

    #[inline(always)]
    pub fn get(&self, peer: Peer) -> &T {
        self.find(peer).unwrap_or_else(|| self.get_rare(peer))
    }

    /// Only for a rank of this job that has been looked up before.
    #[inline(always)]
    pub fn find(&self, peer: Peer) -> Option<&T> {
        self.job.get(peer.0 as usize)?.get()
    }

    #[cold]
    fn get_rare(&self, peer: Peer) -> &T {
        let cell = self.job.get(peer.0 as usize).unwrap_or_else(|| {
            let (number, pages) = (peer.0 as usize - self.job.len(), self.strangers.get_or_init(|| row(PAGE).into()));
            &pages[number / PAGE].get_or_init(|| row(PAGE).into())[number % PAGE]
        });
        cell.get_or_init(Box::default)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Peer, &T)> {
        let pages = (self.job.len()..).step_by(PAGE).zip(self.strangers.get().into_iter().flatten());
        let strangers = pages.flat_map(|(first, page)| (first..).zip(page.get().into_iter().flatten()));
        (0..).zip(&self.job).chain(strangers).filter_map(|(number, cell)| Some((Peer(number as u32), cell.get()?)))
    }
}
