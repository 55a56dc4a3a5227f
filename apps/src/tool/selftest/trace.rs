//! The command trace, kept in memory and read back as commands.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Default)]
pub struct Command {
    pub input: Vec<u8>,
    /// Empty if the firmware never answered.
    pub output: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Recording(Arc<Mutex<Vec<u8>>>);

impl Write for Recording {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Recording {
    /// In the order that they were sent.
    pub fn commands(&self) -> Vec<Command> {
        let text = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut commands, mut slots) = (Vec::<Command>::new(), HashMap::new());
        for line in String::from_utf8_lossy(&text).lines() {
            let Some((slot, rest)) =
                line.split_once("cmd[").and_then(|(_, on)| on.split_once("]: "))
            else {
                continue;
            };
            if rest.ends_with("INPUT") {
                slots.insert(slot.to_owned(), (commands.len(), true));
                commands.push(Command::default());
            }
            let Some((index, is_input)) = slots.get_mut(slot) else { continue };
            *is_input &= !rest.ends_with("OUTPUT");
            let Command { input, output } = &mut commands[*index];
            let words = rest
                .split_once(": ")
                .filter(|(offset, _)| usize::from_str_radix(offset, 16).is_ok());
            let words = words.into_iter().flat_map(|(_, words)| words.split(' '));
            let bytes = words
                .filter_map(|word| u32::from_str_radix(word, 16).ok())
                .flat_map(u32::to_be_bytes);
            if *is_input { input } else { output }.extend(bytes);
        }
        commands
    }
}
