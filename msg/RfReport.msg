# What an RF receiver hears. Send empty ones too: a receiver that sends nothing counts as failed.

std_msgs/Header header   # stamp: when it was heard; the topic says which receiver
RfSignal[] signals
