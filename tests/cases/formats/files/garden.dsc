belief network "garden"
node Hose { type : discrete [ 2 ] = { "on", "off" }; }
node Sky { name: "The sky"; type: discrete[3] = { "rain", "fog", "sun" }; position: (1, 2); }
node Wet { type : discrete [ 2 ] = { "yes", "no" }; }
node Digit { type : discrete [ 2 ] = { "1", "0" }; }
node Echo { type : discrete [ 2 ] = { "1", "0" }; }
probability ( Hose ) { 0.25, 0.75; }
probability ( Sky ) { 0.2, 0.3, 0.5; }
probability ( Wet | Hose, Sky ) {
  (0, 0) : 0.99, 0.01;
  (1, 0) : 0.7, 0.3;
  (0, 1) : 0.9, 0.1;
  (1, 1) : 0.4, 0.6;
  (0, 2) : 0.8, 0.2;
  default : 0, 1;
}
probability ( Digit ) { 0.5, 0.5; }
probability ( Echo | Digit ) { (0) : 0.9, 0.1; (1) : 0.2, 0.8; }
