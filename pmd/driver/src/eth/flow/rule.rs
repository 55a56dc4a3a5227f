//! One rule: checking it, and what it asks of steering.

use std::cmp::Reverse;
use std::sync::Arc;

use cxpmd_mem::raw::RxMetadata;
use cxpmd_prm::flow_table_prop_layout as table;

use super::contexts::Contexts;
use super::edit_plan::EditPlan;
use super::support::Support;
use super::{FlowRule, FlowTarget};
use crate::counters::{CounterLease, FlowCounters};
use crate::error::{Error, Result};
use crate::eth::PortConfig;
use crate::eth::tirs::{Route, Tirs, Tunnels};
use crate::firmware::Capabilities;
use crate::port::FlowDirection;
use crate::port::steering::matching::Packed;
use crate::port::steering::{Action, Edits, Onward, Rank, Request, RuleRank, Scope};

/// The port that a rule is for.
#[derive(Clone, Copy)]
pub(in crate::eth) struct Setting<'a> {
    pub caps: &'a Capabilities,
    pub config: &'a PortConfig,
}

/// A rule that has been checked.
pub(in crate::eth) struct Rule {
    pub given: FlowRule,
    pub(super) rank: Rank,
    /// With the rank, this says which frames it takes.
    pub(super) value: Packed,
    /// The most flow table entries that it needs, without those for the side channel.
    pub most_entries: usize,
    plan: EditPlan,
    /// This and the counter are filled in by [`Rule::equip`].
    edits: Edits,
    pub counter: Option<CounterLease>,
}

impl Rule {
    /// Asks nothing of the card.
    pub fn new(given: &FlowRule, setting: Setting) -> Result<Self> {
        let support = Support { caps: setting.caps, direction: given.direction };
        support.require(table::FT_SUPPORT, "have flow rules")?;
        given.pattern.tunnel.map(|tunnel| support.require_tunnel(tunnel)).transpose()?;
        let pattern = given.pattern.compile(&setting.config.all_vxlan_ports())?;
        support.require_fields(&pattern.variants[0])?;
        check_target(given, setting, support)?;
        check_marks(given, support)?;
        let plan = EditPlan::new(&given.edits, (&given.pattern, &pattern), support)?;
        let entries_each = match &given.target {
            FlowTarget::Drop if !given.edits.is_empty() => {
                return Err(Error::Config("a rule that drops frames cannot edit them".into()));
            }
            FlowTarget::Rss(_) if plan.encapsulates => {
                let why = "a rule cannot hash the headers that it adds; jump to a group that does";
                return Err(Error::Config(why.into()));
            }
            FlowTarget::Jump(_) | FlowTarget::Pass if plan.reformats() => {
                let action = "both tunnel and go on to other rules";
                support.require(table::REFORMAT_AND_FWD_TO_TABLE, action).map(|()| 1)?
            }
            FlowTarget::Rss(rss) => Tirs::most_entries(rss),
            _ => 1,
        };
        let frames = pattern.frames.pack();
        let rank = RuleRank {
            priority: given.priority,
            detail: Reverse(pattern.detail),
            mask: frames.mask,
            shape: pattern.shape.into(),
        };
        Ok(Self {
            given: given.clone(),
            rank: Rank::Rule(Arc::new(rank)),
            value: frames.value,
            most_entries: pattern.variants.len() * entries_each,
            plan,
            edits: Edits::default(),
            counter: None,
        })
    }

    pub fn scope(&self) -> Scope {
        Scope { direction: self.given.direction, group: self.given.group }
    }

    /// Gives rules their counters and contexts. After an error, some may have them.
    pub fn equip(
        rules: &mut [&mut Self],
        counters: &mut FlowCounters,
        contexts: &mut Contexts,
    ) -> Result<()> {
        let wanted = rules.iter().flat_map(|rule| rule.plan.contexts());
        let _created = contexts.create(counters.control(), wanted)?;
        for Self { given, plan, edits, counter, .. } in rules {
            *edits = Edits {
                decapsulates: plan.decapsulates,
                pops_tag: plan.pops_tag,
                modify_header: contexts.get(plan.modify_header.as_ref()),
                pushed_tag: plan.pushed_tag,
                reformat: contexts.get(plan.reformat.as_ref()),
            };
            // Such a rule always gets a counter, for the port's count of lost frames.
            let drops =
                (given.direction, &given.target) == (FlowDirection::Ingress, &FlowTarget::Drop);
            if given.count || given.age.is_some() || drops {
                *counter = counters.take(drops, given.age.is_some())?;
            }
        }
        Ok(())
    }

    /// Gives back its counter, and returns its contexts.
    pub fn unequip(self, counters: &mut FlowCounters) -> Edits {
        self.counter.into_iter().for_each(|lease| counters.give_back(lease));
        self.edits
    }

    pub fn request(&self, tirs: &mut Tirs, config: &PortConfig) -> Result<Request> {
        let given = &self.given;
        let (route, onward) = match &given.target {
            FlowTarget::Queue(queue) => (Route::Queue(*queue), None),
            FlowTarget::Rss(rss) => (Route::Spread(rss), None),
            FlowTarget::Drop => (Route::Nowhere, None),
            FlowTarget::Jump(group) => (Route::Nowhere, Some(Onward::Jump(*group, None))),
            FlowTarget::Pass => (Route::Nowhere, Some(Onward::Pass)),
            FlowTarget::Send => (Route::Nowhere, Some(Onward::Send)),
        };
        let unnumbered = if given.flag { RxMetadata::FLAG } else { 0 };
        let action = Action {
            tirs: Vec::new(),
            onward,
            // A tag of zero means none.
            flow_tag: given.mark.map_or(unnumbered, |mark| mark + 1),
            counter: self.counter.as_ref().map(|lease| lease.counter.clone()),
            edits: self.edits.clone(),
        };
        let tunnels = match self.plan.leaves_tunnel {
            true => Tunnels::Removed,
            false => Tunnels::parsed_if(given.pattern.tunnel.is_some() || config.parses_tunnels()),
        };
        let variants = given.pattern.compile(&config.all_vxlan_ports())?.variants;
        let entries = tirs.entries(&self.rank, &variants, (route, tunnels), &action)?;
        Ok(Request { scope: self.scope(), entries, ..Request::default() })
    }
}

fn check_target(
    rule: &FlowRule,
    Setting { caps, config }: Setting,
    support: Support,
) -> Result<()> {
    let (queues, group) = (config.rx_queues, rule.group);
    let is_ingress = rule.direction == FlowDirection::Ingress;
    if group > 0 {
        support.require_chaining("have groups of rules")?;
    }
    let does_nothing = rule.edits.is_empty()
        && rule.mark.is_none()
        && !rule.flag
        && !rule.count
        && rule.age.is_none();
    let fault = match &rule.target {
        _ if is_ingress && queues == 0 => "the port has no receive queue".into(),
        FlowTarget::Queue(_) | FlowTarget::Rss(_) if !is_ingress => {
            "an egress rule cannot send frames to receive queues".into()
        }
        FlowTarget::Send if is_ingress => "an ingress rule cannot send frames to the wire".into(),
        FlowTarget::Queue(queue) if *queue >= queues => {
            format!("the rule names queue {queue}, and the port has {queues} receive queues")
        }
        FlowTarget::Jump(to) if *to <= group => {
            format!("the rule jumps from group {group} to {to}, and a jump goes to a higher group")
        }
        FlowTarget::Pass if does_nothing => {
            "the rule passes frames on, and does nothing else".into()
        }
        FlowTarget::Rss(rss) => return rss.check(queues, &caps.limits()),
        FlowTarget::Jump(_) => return support.require_chaining("jump to a group"),
        FlowTarget::Pass => return support.require_chaining("pass a frame on to other rules"),
        _ => return Ok(()),
    };
    Err(Error::Config(fault))
}

/// Checks what a rule notes of its frames: marks, counts and age.
fn check_marks(rule: &FlowRule, support: Support) -> Result<()> {
    if (rule.count || rule.age.is_some()) && support.offers(table::FLOW_COUNTER) == 0 {
        let why = "this card has no flow counters, to count or age with: it lacks flow_counter";
        return Err(Error::Unsupported(why.into()));
    }
    let marks = rule.mark.is_some() || rule.flag;
    let fault = if let Some(mark) = rule.mark.filter(|&mark| mark > FlowRule::MAX_MARK) {
        format!("mark {mark} is above the highest, {}", FlowRule::MAX_MARK)
    } else if rule.mark.is_some() && rule.flag {
        "a rule either marks frames or flags them".into()
    } else if marks && rule.target == FlowTarget::Drop {
        "a rule that drops frames cannot mark them".into()
    } else if marks && rule.direction == FlowDirection::Egress {
        "an egress rule cannot mark frames, since nothing would see the mark".into()
    } else if rule.age.is_some_and(|age| age.is_zero()) {
        "a rule cannot age in no time".into()
    } else {
        return Ok(());
    };
    Err(Error::Config(fault))
}
