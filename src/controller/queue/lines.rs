//! The waiting tasks of one priority, in a line for each provider config, so that none waits behind another's backlog.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::limits::Config;

pub struct FairQueue<K> {
    arrivals: u64,
    /// No line is empty.
    lines: HashMap<Config, VecDeque<(u64, K)>>,
    /// Each line, by the arrival of its first task.
    heads: BTreeMap<u64, Config>,
}

impl<K> Default for FairQueue<K> {
    fn default() -> Self {
        Self { arrivals: 0, lines: HashMap::new(), heads: BTreeMap::new() }
    }
}

impl<K> FairQueue<K> {
    pub fn push(&mut self, config: Config, task: K) {
        self.arrivals += 1;
        if !self.lines.contains_key(&config) {
            self.heads.insert(self.arrivals, config.clone());
        }
        self.lines.entry(config).or_default().push_back((self.arrivals, task));
    }

    pub fn has_line(&self, config: &Config) -> bool {
        self.lines.contains_key(config)
    }

    /// Lets every other line go first.
    pub fn send_back(&mut self, config: Config) {
        let Some((arrival, _)) = self.lines.get_mut(&config).and_then(VecDeque::front_mut) else { return };
        self.arrivals += 1;
        self.heads.remove(&std::mem::replace(arrival, self.arrivals));
        self.heads.insert(self.arrivals, config);
    }

    /// The first task of the config with the least `load`, and of equals the oldest. One with no load has to wait.
    pub fn pop(&mut self, load: impl Fn(&Config) -> Option<usize>) -> Option<(Config, K)> {
        let admitted = || self.heads.iter().filter_map(|(arrival, config)| Some((load(config)?, *arrival)));
        // Few configs are running anything, so the first search is short however many wait.
        let (_, arrival) = admitted().find(|(load, _)| *load == 0).or_else(|| admitted().min())?;
        self.pop_line(arrival)
    }

    /// The same, from these lines only.
    pub fn pop_among(
        &mut self,
        configs: impl Iterator<Item = Config>,
        load: impl Fn(&Config) -> Option<usize>,
    ) -> Option<(Config, K)> {
        let (_, arrival) = configs.filter_map(|it| Some((load(&it)?, self.lines.get(&it)?.front()?.0))).min()?;
        self.pop_line(arrival)
    }

    fn pop_line(&mut self, arrival: u64) -> Option<(Config, K)> {
        let config = self.heads.remove(&arrival)?;
        let line = self.lines.get_mut(&config)?;
        let (_, task) = line.pop_front()?;
        match line.front() {
            Some((next, _)) => drop(self.heads.insert(*next, config.clone())),
            None => drop(self.lines.remove(&config)),
        }
        Some((config, task))
    }
}
